# kubectl apply -f examples/cluster/kuberay.yaml
# Needs KubeRay 1.6 or later. Build IMAGE from rayproject/ray:2.61.0-py311-gpu with `pip install .` of this repository.
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: mi-ray-infomin
spec:
  entrypoint: python -m mi_ray run infomin --out s3://BUCKET/infomin --gpus-per-trial 0.25
  shutdownAfterJobFinishes: true
  backoffLimit: 2  # a second attempt resumes from the bucket
  rayClusterSpec:
    rayVersion: 2.61.0
    authOptions: {mode: token}  # Ray asks for a token; this gives one to every pod, and to the submitter
    enableInTreeAutoscaling: true
    headGroupSpec:
      rayStartParams: {num-cpus: "0"}
      template:
        spec:
          containers:
            - name: head
              image: IMAGE
              envFrom: [{secretRef: {name: s3-credentials}}]
              resources:
                limits: {cpu: "2", memory: 8Gi}
    workerGroupSpecs:
      - groupName: gpu
        replicas: 0
        minReplicas: 0
        maxReplicas: 4
        rayStartParams: {}
        template:
          spec:
            containers:
              - name: worker
                image: IMAGE
                envFrom: [{secretRef: {name: s3-credentials}}]
                resources:
                  limits: {cpu: "8", memory: 32Gi, nvidia.com/gpu: 1}
