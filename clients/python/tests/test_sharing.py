"""Python, Node, PHP and the server on one key."""

import os
import subprocess
from concurrent.futures import ThreadPoolExecutor

import flask
import httpx
import pytest
from rig import PATIENT, REPOSITORY, TESTS, eventually, free_port, serving

from ratewell import Store
from ratewell.wsgi import RateLimitMiddleware

# Each checks once for each line that it reads, and prints 1 or 0.
NODE = """
const { Store } = require("./clients/node");
const store = new Store(process.argv[1], { timeoutMs: 30000, onFailure: "throw" });
require("readline").createInterface(process.stdin).on("line", async (limit) => {
  console.log(`${Number((await store.check(limit, "shared")).allowed)}`);
});
"""
PHP = """
require 'clients/php/autoload.php';
$redis = new Redis();
$redis->connect('127.0.0.1', (int) $argv[1]);
$client = Ratewell\\Client::redis($redis, Ratewell\\OnFailure::Throw, timeout: 30);
while ($limit = fgets(STDIN)) {
    echo (int) $client->limiter(trim($limit))->allow('shared')->allowed, "\\n";
}
"""
# One request through the PSR-15 middleware. It prints what remains.
PHP_MIDDLEWARE = """
require 'clients/php/tests/autoload.php';
$redis = new Predis\\Client($argv[1]);
$middleware = new Ratewell\\RateLimitMiddleware(
    Ratewell\\Client::redis($redis, timeout: 30)->limiter('5/d'),
    fn ($request) => $request->getHeaderLine('X-Api-Key'),
    new Nyholm\\Psr7\\Factory\\Psr17Factory(),
);
$handler = new class () implements Psr\\Http\\Server\\RequestHandlerInterface {
    public function handle($request): Psr\\Http\\Message\\ResponseInterface {
        return new Nyholm\\Psr7\\Response();
    }
};
$request = new Nyholm\\Psr7\\ServerRequest('GET', '/', ['X-Api-Key' => 'sk-live']);
echo $middleware->process($request, $handler)->getHeaderLine('X-RateLimit-Remaining');
"""


def racer(*command):
    return subprocess.Popen(
        command,
        cwd=REPOSITORY,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    )


def ask(process, limit):
    print(limit, file=process.stdin, flush=True)
    return int(process.stdout.readline())


def test_the_middleware_of_php_and_python_share_a_key(redis):
    app = flask.Flask(__name__)
    app.get("/")(lambda: "ok")
    store = Store(redis.url, **PATIENT)
    app.wsgi_app = RateLimitMiddleware(
        app.wsgi_app, limit="5/d", key="header:x-api-key", store=store
    )
    php = ["php", "-r", PHP_MIDDLEWARE, redis.url]
    assert subprocess.check_output(php, cwd=REPOSITORY, text=True) == "4"
    response = app.test_client().get("/", headers={"X-Api-Key": "sk-live"})
    assert response.headers["X-RateLimit-Remaining"] == "3"
    assert not redis.client.keys("*sk-live*")


def test_python_and_node_obey_a_block(redis):
    port, file = free_port(), TESTS / "rules.yaml"
    rules = Store(redis.url, **PATIENT).rules(file)
    serve = f"serve --listen 127.0.0.1:{port} --store {redis.url} --rules {file}"
    with serving(port, os.environ["RATEWELL_BINARY"], *serve.split()):
        block = {"rule": "api", "key": "abuser", "blocked": True}
        httpx.post(
            f"http://127.0.0.1:{port}/v1/overrides", json=block, trust_env=False
        ).raise_for_status()
    eventually(lambda: rules.peek("api", "abuser").reason == "blocked")
    script = """const { Store } = require("./clients/node");
        const store = new Store(process.argv[1], { timeoutMs: 30000 });
        store.rules(process.argv[2]).check("api", "abuser")
            .then((decision) => console.log(decision.reason));"""
    with racer("node", "-e", script, redis.url, file) as node:
        assert node.stdout.read() == "blocked\n"


@pytest.mark.parametrize("limit", ["1000/366d", "1000/year"])
def test_four_clients_admit_exactly_the_count(redis, limit):
    port, store = free_port(), Store(redis.url, **PATIENT)
    serve = f"serve --listen 127.0.0.1:{port} --store {redis.url} --store-timeout 10s"
    with (
        serving(port, os.environ["RATEWELL_BINARY"], *serve.split()),
        httpx.Client(
            base_url=f"http://127.0.0.1:{port}", trust_env=False, timeout=60
        ) as server,
        racer("node", "-e", NODE, redis.url) as node,
        racer("php", "-r", PHP, str(redis.port)) as php,
        ThreadPoolExecutor(4) as pool,
    ):
        clients = [
            lambda: store.check(limit, "shared").allowed,
            lambda: ask(node, limit),
            lambda: ask(php, limit),
            lambda: server.post(
                "/v1/check", json={"limit": limit, "key": "shared"}
            ).json()["allowed"],
        ]
        assert all(check() for check in clients)
        assert sum(
            pool.map(lambda check: sum(check() for _ in range(500)), clients)
        ) == 1000 - len(clients)
