# Keys that match no route.
default: memory://everyday

routes:
  - prefix: billing/
    url: memory://billing?ttl=5s
    require: [fair]
  - prefix: billing/cache/
    url: memory://everyday
