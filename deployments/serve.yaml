# The server on the cluster of cluster.yaml: `serve deploy deployments/serve.yaml`. See docs/deploying.md.
proxy_location: HeadOnly

http_options:
  host: 0.0.0.0
  port: 8000

# Paths hold tickets, which are secrets.
logging_config:
  enable_access_log: false

applications:
  - name: agora
    route_prefix: /
    import_path: agora_ray.server.app:build
    args:
      # bundle: /home/ubuntu/bundle  # The same folder on every node. By default, the shipped bundle.
      # public_url: https://play.example.com  # For invitations. By default, the address that the player opened.
      pool:
        gpus: 4  # Waits for all four. Left out, the server would settle for those that are up when it starts.
      matchmaking:
        max_players: 4  # A GPU for each view.
