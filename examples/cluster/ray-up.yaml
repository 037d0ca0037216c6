# ray up examples/cluster/ray-up.yaml
# ray dashboard examples/cluster/ray-up.yaml       (forwards the dashboard to this machine)
# ray job submit --working-dir . -- python -m mi_ray run infomin --out s3://BUCKET/infomin
cluster_name: mi-ray
max_workers: 4
provider:
  type: aws
  region: us-east-1
auth:
  ssh_user: ubuntu
docker:
  image: rayproject/ray:2.61.0-py311-gpu
  container_name: ray
head_node_type: head
available_node_types:
  head:
    resources: {CPU: 0}  # no trial runs on the head, so it can be small and on demand
    node_config: {InstanceType: m5.xlarge}
  gpu:
    min_workers: 0
    max_workers: 4
    resources: {CPU: 8, GPU: 1}
    node_config:
      InstanceType: g5.2xlarge
      InstanceMarketOptions: {MarketType: spot}
      # Give the workers a role that can read and write the bucket:
      # IamInstanceProfile: {Name: YOUR-PROFILE}
# Only the dependencies matter here: each run sends the driver's own mi-ray to the workers.
file_mounts:
  ~/mi-ray: .
rsync_filter: [.gitignore]
setup_commands:
  - pip install ~/mi-ray
