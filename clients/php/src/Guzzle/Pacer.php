<?php

declare(strict_types=1);

namespace Ratewell\Guzzle;

use GuzzleHttp\Promise\PromiseInterface;
use Psr\Http\Message\RequestInterface;
use Ratewell\Client;
use Ratewell\Internal\Guzzle\Call;
use Ratewell\Internal\Guzzle\Queue;
use Ratewell\Internal\Guzzle\Vendor;
use Ratewell\Limit;

/**
 * Guzzle middleware that keeps all of your workers under a vendor's limit. Push it last, so that it also paces
 * redirects. An async call is sent when you wait for it, or for another.
 */
final class Pacer
{
    private readonly Queue $queue;

    /**
     * @param string|Limit|list<string|Limit> $limit
     * @param string|\Closure(RequestInterface): (string|int)|null $key By default, the URL's host.
     * @param float $wait Seconds, at most 60. A call that gets no turn in this time throws a DeniedException.
     * @param int $retries How often a call that the vendor refuses is sent again.
     * @param float $maxPause The most seconds for which a vendor can pause all workers.
     */
    public function __construct(
        Client $client,
        string|Limit|array $limit,
        private readonly string|\Closure|null $key = null,
        float $wait = 60.0,
        int $retries = 2,
        float $maxPause = 60.0,
    ) {
        $limits = array_map(
            static fn (string|Limit $it): Limit => \is_string($it) ? new Limit($it) : $it,
            \is_array($limit) ? $limit : [$limit],
        );
        $this->queue = new Queue(new Vendor($client, $limits, $wait, $retries, $maxPause));
    }

    /**
     * @param callable(RequestInterface, array<array-key, mixed>): PromiseInterface $handler
     * @return \Closure(RequestInterface, array<array-key, mixed>): PromiseInterface
     */
    public function __invoke(callable $handler): \Closure
    {
        return fn (RequestInterface $request, #[\SensitiveParameter] array $options): PromiseInterface
            => $this->queue->add(new Call($handler(...), $request, $options, $this->keyOf($request)));
    }

    private function keyOf(RequestInterface $request): string
    {
        $uri = $request->getUri();
        /** @var string|int|null $key */
        $key = $this->key instanceof \Closure ? ($this->key)($request) : $this->key;
        return (string) ($key ?? $uri->getHost() . ($uri->getPort() === null ? '' : ":{$uri->getPort()}"));
    }
}
