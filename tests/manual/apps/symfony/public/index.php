<?php

declare(strict_types=1);

// A new Symfony application, which finds its controllers in src/.

use Symfony\Bundle\FrameworkBundle\Kernel\MicroKernelTrait;
use Symfony\Component\DependencyInjection\Loader\Configurator\ContainerConfigurator;
use Symfony\Component\HttpFoundation\Request;
use Symfony\Component\Routing\Loader\Configurator\RoutingConfigurator;

// phpcs:disable PSR1 -- The application is one file.
require 'Symfony/Bundle/FrameworkBundle/autoload.php';
require 'Symfony/Component/RateLimiter/autoload.php';
require 'Composer/InstalledVersions.php';
require __DIR__ . '/../vendor/autoload.php';

final class Kernel extends Symfony\Component\HttpKernel\Kernel
{
    use MicroKernelTrait;

    public function registerBundles(): iterable
    {
        return [new Symfony\Bundle\FrameworkBundle\FrameworkBundle()];
    }

    public function getProjectDir(): string
    {
        return dirname(__DIR__);
    }

    protected function configureContainer(ContainerConfigurator $container): void
    {
        $container->extension('framework', ['secret' => 'none']);
        $container->services()->load('App\\', '../src/')->autoconfigure()->tag('controller.service_arguments');
        $container->import('../config/services.yaml');
    }

    protected function configureRoutes(RoutingConfigurator $routes): void
    {
        $routes->import('../src/Controller/', 'attribute');
    }
}

$_ENV = parse_ini_file(__DIR__ . '/../.env');
(new Kernel('prod', false))->handle(Request::createFromGlobals())->send();
