<?php

declare(strict_types=1);

namespace Ratewell\Internal\Redis\Link;

use Ratewell\UnavailableException;

/**
 * Says what a failure means. The libraries give their causes, and Redis's, only as text.
 *
 * @internal
 */
final class Diagnosis
{
    /** Stands for Redis's answer where phpredis does not pass that on. */
    public const REFUSED_LOGIN = 'phpredis could not log in';

    /** The faults that waiting will not mend, and what to change. Any other failure counts as an outage. */
    private const SETUP_FAULTS = [
        '/WRONGPASS|invalid password|ERR AUTH|sent AUTH|' . self::REFUSED_LOGIN . '/'
            => 'Redis refuses the login; check the user and the password',
        '/NOAUTH|DENIED Redis/' => 'Redis needs a password, and the connection has given none',
        '/NOPERM|user executing the script|ACL failure in script/'
            => "Redis's user lacks a permission; give it the least ACL, which is in docs/operating/redis.md",
        '/DB index is out of range|SELECT is not allowed/' => 'Redis has no such database; choose another',
        '/UNSUPPORTED|(unknown|unsupported)( Redis)? command|Error compiling script/i'
            => "This server cannot run Ratewell's scripts; use Redis 6.0 or later, or Valkey, with EVAL allowed",
        '/^MOVED \d/' => "This Redis is a Cluster; connect with RedisCluster, or with Predis's option 'cluster'",
        "/got 'H' as reply.type|response prefix: 'H'/" => 'A web server answers in place of Redis; check the port',
        '/certificate verify failed|Peer certificate .*did not match/s'
            => "Redis's certificate is not trusted; check the connection's host name and cafile",
        '/not configured|Redis extension|Invalid scheme|Invalid Redis DSN/'
            => "The connection cannot be made; check the application's settings for Redis",
    ];

    /** Redis, or the guard at the start of the script, gives these codes before anything is changed. */
    private const REFUSAL = '/^(ERR )?(BUSY|CLUSTERDOWN|CROSSSLOT|LOADING|MASTERDOWN|MISCONF|MOVED|NOAUTH|NOPERM'
        . '|NOREPLICAS|NOSCRIPT|OOM|READONLY|STALE|TRYAGAIN|UNSUPPORTED|unknown command)\b(?!.*@user_script)/s';

    /** phpredis gives these for a refused login too, where it does not tell why. */
    private const VAGUE = "/went away|Couldn't map cluster keyspace/";

    /**
     * The library's exception is left behind, since its trace can hold the password.
     *
     * @param ?string $warning The first that PHP gave. For a failure of TLS, the cause is nowhere else.
     */
    public static function of(\Exception $error, ?string $warning, bool $wasSent): UnavailableException
    {
        $text = self::withoutSecrets($error->getMessage());
        $reply = $error instanceof ErrorReply ? $text : null;
        $mayHaveRun = $wasSent && preg_match(self::REFUSAL, $text) !== 1;
        if ($warning !== null && preg_match('/SSL|certificate/', $warning) === 1) {
            $text .= '; ' . self::withoutSecrets($warning);
        }
        foreach (self::SETUP_FAULTS as $sign => $remedy) {
            if (preg_match((string) $sign, $text) === 1) {
                return new UnavailableException("$remedy ($text)", 0, $mayHaveRun, $reply, isSetupFault: true);
            }
        }
        $isVague = preg_match(self::VAGUE, $text) === 1;
        $hint = $isVague ? '; if Redis is up, check the password and that connect() succeeds' : '';
        $message = $reply === null ? "Redis failed, or did not answer in time: $text$hint" : "Redis answered: $text";
        return new UnavailableException($message, 0, $mayHaveRun, $reply);
    }

    /** Gives one line, without the login of a URL, or the arguments that Redis quotes from an unknown command. */
    private static function withoutSecrets(#[\SensitiveParameter] string $text): string
    {
        $replacements = [
            '~, with args.*~s' => '',
            '~(rediss?|valkeys?|tcp|tls):(//)?\S*@~' => '$1:$2',
            '~(auth|password)([^=\s]*)=[^&\s"]*~' => '$1$2=',
            '~[\0-\37]+~' => ' ',
        ];
        return trim((string) preg_replace(array_keys($replacements), array_values($replacements), $text));
    }
}
