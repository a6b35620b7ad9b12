<?xml version="1.0"?>
<phpunit bootstrap="tests/bootstrap.php" cacheResult="false" failOnWarning="true" failOnRisky="true">
    <testsuite name="client">
        <directory>tests</directory>
    </testsuite>
</phpunit>
