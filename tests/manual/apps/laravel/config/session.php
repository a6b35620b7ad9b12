<?php

declare(strict_types=1);

return ['driver' => 'array', 'cookie' => 'session'];
