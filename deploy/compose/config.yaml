# The settings of both replicas in site.yaml.
allowed_hosts: [load-balancer] # the name by which Prometheus calls them
