<?php

declare(strict_types=1);

return ['env' => 'local', 'debug' => false, 'maintenance' => ['driver' => 'file']];
