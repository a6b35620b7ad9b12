services:
  Ratewell\Client:
    factory: [Ratewell\Client, redis]
    arguments: {$connection: !service_closure '@redis', $logger: '@logger'}
  redis:
    class: Redis
    factory: [Symfony\Component\Cache\Adapter\RedisAdapter, createConnection]
    arguments: ['%env(REDIS_URL)%', {timeout: 0.25, read_timeout: 0.25}]
    shared: false
  limiter.api:
    class: Ratewell\Symfony\LimiterFactory
    arguments: ['@Ratewell\Client', 2/h, api]
    public: true
