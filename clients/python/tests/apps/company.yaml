# One file for a Laravel, a FastAPI and an Express application.
trusted_proxies: 127.0.0.1
rules:
  - name: api
    match: {path: /rule/api}
    key: header:x-api-key
    limit: [1000/366d, 20/year]
    plans: {pro: [1000/366d, 45/year]}
  - {name: address, match: {path: /rule/address}, limit: 1000/366d}
