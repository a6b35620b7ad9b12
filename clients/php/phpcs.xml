<?xml version="1.0"?>
<ruleset name="Ratewell">
    <file>src</file>
    <file>autoload.php</file>
    <file>config</file>
    <file>tests</file>
    <file>examples</file>
    <file>../../benches/php</file>
    <file>../../tests/manual/apps</file>
    <rule ref="PSR12"/>
    <rule ref="Generic.PHP.RequireStrictTypes"/>
</ruleset>
