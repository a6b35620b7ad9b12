<?php

declare(strict_types=1);

// Guards a login under Symfony's security bundle. Copy it into src/, where autoconfiguration finds it.

namespace App;

use Ratewell\Client;
use Ratewell\Limit;
use Ratewell\Limiter;
use Symfony\Component\EventDispatcher\EventSubscriberInterface;
use Symfony\Component\Security\Core\Exception\TooManyLoginAttemptsAuthenticationException;
use Symfony\Component\Security\Http\Authenticator\Passport\Badge\UserBadge;
use Symfony\Component\Security\Http\Authenticator\Passport\Passport;
use Symfony\Component\Security\Http\Event\CheckPassportEvent;
use Symfony\Component\Security\Http\Event\LoginSuccessEvent;

final class LoginLimiter implements EventSubscriberInterface
{
    private readonly Limiter $attempts;

    public function __construct(Client $client)
    {
        $limit = new Limit('5/15min', 'sliding-log', name: 'login', lockout: ['15min', '1h']);
        $this->attempts = $client->limiter($limit);
    }

    public static function getSubscribedEvents(): array
    {
        // This priority runs it before Symfony looks at the password.
        return [CheckPassportEvent::class => ['count', 2080], LoginSuccessEvent::class => 'forgive'];
    }

    public function count(CheckPassportEvent $event): void
    {
        $attempt = $this->attempts->allow(self::account($event->getPassport()));
        if (!$attempt->allowed) {
            throw new TooManyLoginAttemptsAuthenticationException((int) ceil($attempt->retryAfter / 60));
        }
    }

    /** A double click on the last attempt starts a lock-out, so a success lifts that too. */
    public function forgive(LoginSuccessEvent $event): void
    {
        $this->attempts->reset(self::account($event->getPassport()));
    }

    /** Every spelling of a name is one account. */
    private static function account(Passport $passport): string
    {
        return 'user:' . mb_strtolower(trim($passport->getBadge(UserBadge::class)->getUserIdentifier()));
    }
}
