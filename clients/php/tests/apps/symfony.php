<?php

declare(strict_types=1);

// A whole Symfony application, for `php -S`. FOLDER is where it may write.

namespace Ratewell\Tests;

use Symfony\Bundle\FrameworkBundle\FrameworkBundle;
use Symfony\Bundle\FrameworkBundle\Kernel\MicroKernelTrait;
use Symfony\Bundle\SecurityBundle\SecurityBundle;
use Symfony\Component\DependencyInjection\Loader\Configurator\ContainerConfigurator;
use Symfony\Component\HttpFoundation\Request;
use Symfony\Component\HttpFoundation\Response;
use Symfony\Component\HttpKernel\Kernel;
use Symfony\Component\Security\Core\User\InMemoryUser;
use Symfony\Component\Routing\Loader\Configurator\RoutingConfigurator;

// phpcs:disable PSR1.Files.SideEffects -- The application is one file.
require 'Symfony/Bundle/FrameworkBundle/autoload.php';
require 'Symfony/Bundle/SecurityBundle/autoload.php';
require 'Symfony/Component/RateLimiter/autoload.php';
require 'Symfony/Component/Yaml/autoload.php';
require __DIR__ . '/../../autoload.php';
require __DIR__ . '/../../examples/LoginLimiter.php';
// Current Symfony insists on this class, which an application gets from Composer.
if (stream_resolve_include_path('Composer/InstalledVersions.php')) {
    require_once 'Composer/InstalledVersions.php';
}

final class SymfonyApp extends Kernel
{
    use MicroKernelTrait;

    public function registerBundles(): iterable
    {
        return [new FrameworkBundle(), new SecurityBundle()];
    }

    public function getProjectDir(): string
    {
        return getenv('FOLDER');
    }

    public function page(Request $request): Response
    {
        $limiter = $this->container->get('limiter.api')->create($request->query->get('from'));
        $isAccepted = $limiter->consume()->isAccepted();
        $decision = $limiter->lastDecision();
        return new Response($decision->failure ?? 'hello', $isAccepted ? 200 : 429, $decision->headers());
    }

    protected function configureContainer(ContainerConfigurator $container): void
    {
        $container->extension('framework', ['secret' => 'none', 'router' => ['utf8' => true]]);
        $container->extension('security', [
            'password_hashers' => [InMemoryUser::class => 'plaintext'],
            'providers' => ['users' => ['memory' => ['users' => ['alice' => ['password' => 'right']]]]],
            'firewalls' => ['main' => ['stateless' => true, 'http_basic' => null]],
            ...Kernel::MAJOR_VERSION < 6 ? ['enable_authenticator_manager' => true] : [],
        ]);
        $container->services()->set(\App\LoginLimiter::class)->autowire()->autoconfigure();
        $container->import(__DIR__ . '/symfony.yaml');
    }

    protected function configureRoutes(RoutingConfigurator $routes): void
    {
        $routes->add('page', '/')->controller('kernel::page');
    }
}

(new SymfonyApp('prod', false))->handle(Request::createFromGlobals())->send();
