<?php

declare(strict_types=1);

// A vendor that answers as each query says, and notes each call's body.

file_put_contents(getenv('CALLS'), file_get_contents('php://input') . "\n", FILE_APPEND);
usleep((int) ($_GET['sleep'] ?? 0) * 1000);
if (isset($_GET['after'])) {
    header("Retry-After: $_GET[after]", true, 429);
}
echo 'whole';
