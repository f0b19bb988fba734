# A CPU head and one machine with four RTX PRO 4500s, on AWS. It has never been run on a real cloud.
# Set both ImageIds, then run `ray up cluster.yaml` from this folder. See docs/deploying.md.
cluster_name: agora
max_workers: 1
auth_mode: token

provider:
  type: aws
  region: us-west-2
  cache_stopped_nodes: false
  # Ray adds SSH and traffic within the cluster. It never changes a group that already exists.
  security_group:
    GroupName: agora
    IpPermissions:
      - IpProtocol: tcp
        FromPort: 8000
        ToPort: 8000
        IpRanges: [{CidrIp: 0.0.0.0/0, Description: "Page, tickets and WHEP"}]
      # Each player's connection takes a port from Linux's ephemeral range.
      - IpProtocol: udp
        FromPort: 32768
        ToPort: 60999
        IpRanges: [{CidrIp: 0.0.0.0/0, Description: "WebRTC video, input and state"}]

auth:
  ssh_user: ubuntu

head_node_type: head
available_node_types:
  head:
    resources: {}
    node_config:
      InstanceType: c7i.2xlarge
      ImageId: ami-REPLACE  # Ubuntu 24.04 with NVIDIA's driver. Ray's default image is too old for this GPU.
      BlockDeviceMappings: &disk
        - DeviceName: /dev/sda1
          Ebs: {VolumeSize: 150, VolumeType: gp3}
  renderers:
    min_workers: 1
    max_workers: 1
    resources: {GPU: 4, "accelerator_type:RTX-PRO-4500": 1}
    node_config:
      InstanceType: g7.24xlarge
      ImageId: ami-REPLACE
      BlockDeviceMappings: *disk

# The project is not on PyPI, so every node gets this checkout, less what git ignores.
file_mounts:
  ~/agora-ray: .
rsync_exclude: ["**/.git", "**/.git/**"]
rsync_filter: [.gitignore]

setup_commands:
  - sudo apt-get update && sudo apt-get -o DPkg::Lock::Timeout=600 install -y python3-venv
  - test -d ~/venv || python3 -m venv ~/venv
  - grep -q venv/bin/activate ~/.bashrc || echo 'source ~/venv/bin/activate' >> ~/.bashrc
  - ~/venv/bin/pip install ~/agora-ray boto3
head_setup_commands: []
worker_setup_commands: []

# Ray's workers would otherwise run at nice 15, and a game cannot wait its turn.
head_start_ray_commands:
  - ray stop
  - >-
    ulimit -n 65536; RAY_worker_niceness=0 ray start --head --port=6379 --disable-usage-stats
    --autoscaling-config=~/ray_bootstrap_config.yaml
worker_start_ray_commands:
  - ray stop
  - ulimit -n 65536; RAY_worker_niceness=0 ray start --address=$RAY_HEAD_IP:6379
