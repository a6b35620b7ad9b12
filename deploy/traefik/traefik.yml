# Traefik (3.7 or later) on port 8000, in front of an application on 3000, asking
#   ratewell serve --rules rules.yaml --gateway-listen 127.0.0.1:8081
# From this folder: traefik --configfile traefik.yml
global: {checkNewVersion: false, sendAnonymousUsage: false}

entryPoints:
  # Behind a load balancer, add forwardedHeaders.trustedIPs here, and list the balancer in trusted_proxies.
  web:
    address: ":8000"
    # Ratewell reads any request of this size. One that it could not read would count as Ratewell being down.
    http: {maxHeaderBytes: 32768}
  # ForwardAuth refuses requests when its server is down. It asks here, where a failover service allows them.
  ratewell:
    address: "127.0.0.1:8082"
    # Passes the client's address on, without adding this hop's own.
    forwardedHeaders: {trustedIPs: ["127.0.0.1/32"], notAppendXForwardedFor: true}
  allow:
    address: "127.0.0.1:8083"

ping: {manualRouting: true}
providers:
  file: {filename: dynamic.yml}
