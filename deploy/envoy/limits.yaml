domain: api
descriptors:
  # As envoyproxy/ratelimit has it: a fixed window that follows the clock.
  - key: remote_address
    rate_limit: {unit: minute, requests_per_unit: 600}
  # Ratewell's own fields.
  - key: api_key
    rate_limit: {rate: 100/h, algorithm: leaky-bucket, burst: 10}
