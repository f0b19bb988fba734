from agora_ray.cli import main

main()
