<?php

declare(strict_types=1);

// A new Laravel application, with Ratewell's package installed. A bearer token is the id of a customer on `pro`.

use Illuminate\Auth\GenericUser;
use Illuminate\Foundation\Application;
use Illuminate\Http\Request;

require_once 'Illuminate/autoload.php';
require_once __DIR__ . '/../vendor/autoload.php';

$base = dirname(__DIR__);
foreach (['bootstrap/cache', 'storage/framework/views'] as $folder) {
    is_dir("$base/$folder") || mkdir("$base/$folder", recursive: true);
}
$customer = fn (Request $request) => new GenericUser(['id' => $request->bearerToken(), 'plan' => 'pro']);

// Debian's package lacks the framework's own settings, so config/ has all that is needed.
return Application::configure($base)
    ->withProviders([Ratewell\Laravel\RatewellServiceProvider::class])
    ->withRouting(api: "$base/routes/api.php")
    ->withMiddleware()
    ->withExceptions()
    ->booted(fn (Application $app) => $app['auth']->viaRequest('bearer', $customer))
    ->create()
    ->dontMergeFrameworkConfiguration();
