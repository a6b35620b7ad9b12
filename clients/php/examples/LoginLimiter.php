<?php

declare(strict_types=1);

// Guards a login under Symfony's security bundle. Copy it into src/, where autoconfiguration finds it.

namespace App;

use Ratewell\Client;
use Ratewell\Decision;
use Ratewell\Limit;
use Symfony\Component\EventDispatcher\EventSubscriberInterface;
use Symfony\Component\Security\Core\Exception\TooManyLoginAttemptsAuthenticationException;
use Symfony\Component\Security\Http\Authenticator\Passport\Badge\UserBadge;
use Symfony\Component\Security\Http\Event\CheckPassportEvent;
use Symfony\Component\Security\Http\Event\LoginSuccessEvent;

final class LoginLimiter implements EventSubscriberInterface
{
    private ?Decision $attempt = null;

    public function __construct(private readonly Client $client)
    {
    }

    public static function getSubscribedEvents(): array
    {
        // This priority runs it before Symfony looks at the password.
        return [CheckPassportEvent::class => ['reserve', 2080], LoginSuccessEvent::class => 'forgive'];
    }

    public function reserve(CheckPassportEvent $event): void
    {
        $user = mb_strtolower($event->getPassport()->getBadge(UserBadge::class)->getUserIdentifier());
        $limit = new Limit('5/15min', 'sliding-log', name: 'login', lockout: ['15min', '1h']);
        $this->attempt = $this->client->limiter($limit)->reserve("user:$user");
        if (!$this->attempt->allowed) {
            throw new TooManyLoginAttemptsAuthenticationException((int) ceil($this->attempt->retryAfter / 60));
        }
    }

    public function forgive(): void
    {
        $this->attempt?->reservation?->settle(0);
    }
}
