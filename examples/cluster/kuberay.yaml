# kubectl apply -f examples/cluster/kuberay.yaml
# Build IMAGE from rayproject/ray:2.61.0-py311-gpu with `pip install .` of this repository.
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
        replicas: 2
        minReplicas: 2
        maxReplicas: 2
        rayStartParams: {}
        template:
          spec:
            containers:
              - name: worker
                image: IMAGE
                envFrom: [{secretRef: {name: s3-credentials}}]
                resources:
                  limits: {cpu: "8", memory: 32Gi, nvidia.com/gpu: 1}
