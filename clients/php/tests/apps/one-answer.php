<?php

declare(strict_types=1);

// Gives one line in answer to anything, or hangs up if that line is empty. Arguments: its port, and the line.

$listener = stream_socket_server("tcp://127.0.0.1:$argv[1]");
$sockets = [(int) $listener => $listener];
while (true) {
    [$ready, $none] = [$sockets, null];
    stream_select($ready, $none, $none, null);
    foreach ($ready as $id => $socket) {
        if ($socket === $listener) {
            $client = stream_socket_accept($listener);
            $sockets[(int) $client] = $client;
        } elseif ((string) @fread($socket, 8192) === '' || $argv[2] === '') {
            unset($sockets[$id]);
            fclose($socket);
        } else {
            @fwrite($socket, "$argv[2]\r\n");
        }
    }
}
