from mi_ray.cli.main import main

main()
