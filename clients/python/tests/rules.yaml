rules:
  - {name: login, match: {method: POST, path: /login}, limit: 2/d}
  - name: api
    match: {path: /api/**}
    key: header:x-api-key
    limit: 20/366d
    plans:
      pro: 100/366d
  - {name: stream, match: {path: /stream}, limit: 1 concurrent}
  - {name: pair, match: {path: "/pairs/{id}"}, key: [ip, param:id], limit: 10/366d, cost: 5}
  - {name: billed, match: {path: /billed}, limit: 9/year}
