# A CPU head and one to four machines with four RTX PRO 4500s each, on AWS. It has never been run on a real cloud.
# Set both ImageIds, then run `ray up cluster.yaml` from this folder. See docs/deploying.md.
cluster_name: agora
max_workers: 4
# A node is idle only once the server has moved its players away and ended its actors.
idle_timeout_minutes: 5
auth_mode: token

provider:
  type: aws
  region: us-west-2
  cache_stopped_nodes: false
  # Ray adds SSH and traffic within the cluster. It never changes a group that already exists.
  security_group:
    GroupName: agora
    IpPermissions:
      # With deployments/Caddyfile on the head, open 80 and 443 instead.
      - IpProtocol: tcp
        FromPort: 8000
        ToPort: 8000
        IpRanges: [{CidrIp: 0.0.0.0/0, Description: "Page, tickets and WHEP"}]
      # video.ports in deployments/serve.yaml.
      - IpProtocol: udp
        FromPort: 40000
        ToPort: 40999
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
      # The head reaches the store through its instance profile. Ray's default one allows all of EC2 and S3.
      # IamInstanceProfile: {Name: agora-head}
      BlockDeviceMappings: &disk
        - DeviceName: /dev/sda1
          Ebs: {VolumeSize: 150, VolumeType: gp3}
  renderers:
    min_workers: 1
    max_workers: 4
    resources: {GPU: 4, "accelerator_type:RTX-PRO-4500": 1}
    node_config:
      InstanceType: g7.24xlarge
      ImageId: ami-REPLACE
      # InstanceMarketOptions: {MarketType: spot}  # Set pool.spot_metadata_url in deployments/serve.yaml too.
      BlockDeviceMappings: *disk

# The project is not on PyPI, so every node gets this checkout, less what git ignores.
file_mounts:
  ~/agora-ray: .
rsync_exclude: ["**/.git", "**/.git/**"]
rsync_filter: [.gitignore]

setup_commands:
  - sudo apt-get update && sudo apt-get -o DPkg::Lock::Timeout=600 install -y curl python3-venv
  - test -d ~/venv || python3 -m venv ~/venv
  - grep -q venv/bin/activate ~/.bashrc || echo 'source ~/venv/bin/activate' >> ~/.bashrc
  - ~/venv/bin/pip install torch==2.13.0 "$HOME/agora-ray[s3]" boto3
# Secrets stay in this file on the head. As a file mount, they would reach every worker.
head_setup_commands:
  - test -f ~/agora.env || (umask 077 && echo "AGORA_OPERATOR_KEY=$(openssl rand -hex 32)" > ~/agora.env)
worker_setup_commands: []

# An instance sees only its private address, so each asks EC2 for its public one, and does not start without it.
# Ray's workers would otherwise run at nice 15, and a game cannot wait its turn.
head_start_ray_commands:
  - ray stop
  - >-
    ec2=http://169.254.169.254/latest &&
    pass=$(curl -fsS -m 5 -X PUT -H 'X-aws-ec2-metadata-token-ttl-seconds: 60' $ec2/api/token) &&
    AGORA_ANNOUNCE=$(curl -fsS -m 5 -H "X-aws-ec2-metadata-token: $pass" $ec2/meta-data/public-ipv4) &&
    export AGORA_ANNOUNCE RAY_worker_niceness=0 && set -a && source ~/agora.env && set +a && ulimit -n 65536 &&
    ray start --head --port=6379 --disable-usage-stats --autoscaling-config=~/ray_bootstrap_config.yaml
worker_start_ray_commands:
  - ray stop
  - >-
    ec2=http://169.254.169.254/latest &&
    pass=$(curl -fsS -m 5 -X PUT -H 'X-aws-ec2-metadata-token-ttl-seconds: 60' $ec2/api/token) &&
    AGORA_ANNOUNCE=$(curl -fsS -m 5 -H "X-aws-ec2-metadata-token: $pass" $ec2/meta-data/public-ipv4) &&
    export AGORA_ANNOUNCE RAY_worker_niceness=0 && ulimit -n 65536 &&
    ray start --address=$RAY_HEAD_IP:6379
