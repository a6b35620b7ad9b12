<?php

declare(strict_types=1);

// A page of the manual replaces this file.
