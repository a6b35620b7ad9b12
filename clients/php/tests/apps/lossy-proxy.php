<?php

declare(strict_types=1);

// Passes bytes between its clients and a Redis, but closes the connection in place of the reply to a command that has
// the word "unanswered". Arguments: its port, and Redis's.

$listener = stream_socket_server("tcp://127.0.0.1:$argv[1]");
[$sockets, $peers, $doomed] = [[], [], []];
while (true) {
    [$ready, $none] = [[$listener, ...$sockets], null];
    stream_select($ready, $none, $none, null);
    if ($ready[array_key_first($ready)] === $listener) {
        [$client, $redis] = [stream_socket_accept($listener), stream_socket_client("tcp://127.0.0.1:$argv[2]")];
        $sockets += [(int) $client => $client, (int) $redis => $redis];
        $peers += [(int) $client => $redis, (int) $redis => $client];
        continue;
    }
    $from = reset($ready);
    [$to, $bytes] = [$peers[(int) $from], (string) @fread($from, 8192)];
    if ($bytes === '' || isset($doomed[(int) $from])) {
        unset($sockets[(int) $from], $sockets[(int) $to]);
        fclose($from);
        fclose($to);
        continue;
    }
    if (str_contains($bytes, 'unanswered')) {
        $doomed[(int) $to] = true;
    }
    @fwrite($to, $bytes);
}
