<?php

declare(strict_types=1);

namespace Ratewell\Internal\Rules;

use Ratewell\MisuseException;
use Symfony\Component\Yaml\Exception\ParseException;
use Symfony\Component\Yaml\Yaml;

/**
 * Turns a file of JSON or YAML into arrays.
 *
 * @internal
 */
final class RulesText
{
    private const MAX_BYTES = 16 << 20;

    /** Symfony would take these names for numbers, dates or flags, and make the key 7 of `007`. */
    private const NAME_TO_QUOTE = '/(^\h*|[{,]\h*)([-+]?\d[\w.+-]*|true|false|null)(?=\h*:(\s|$))/mi';

    /** Symfony 5 takes a `---` after a comment and an empty line for a second document. */
    private const DOCUMENT_START = '/\A(?:\h*+(?:#.*+)?\R)*+\K---(?=\s)/';

    public static function read(string $path): mixed
    {
        $text = is_dir($path) ? false : @file_get_contents($path, length: self::MAX_BYTES + 1);
        if ($text === false || \strlen($text) > self::MAX_BYTES) {
            throw new MisuseException($text === false ? 'it cannot be read' : 'it is larger than 16 MiB');
        }
        $isUtf16 = str_starts_with($text, "\xff\xfe") || str_starts_with($text, "\xfe\xff");
        $text = (string) ($isUtf16 ? @iconv('UTF-16', 'UTF-8', $text) : preg_replace('/^\xef\xbb\xbf/', '', $text));
        $json = json_decode($text, depth: 64);
        if ($json instanceof \stdClass) {
            return $json;
        }
        if (!class_exists(Yaml::class)) {
            $fault = json_last_error_msg();
            throw new MisuseException("it is no JSON ($fault); for YAML, run: composer require symfony/yaml");
        }
        try {
            $quoted = (string) preg_replace([self::NAME_TO_QUOTE, self::DOCUMENT_START], ['$1"$2"', ''], $text);
            return Yaml::parse($quoted, Yaml::PARSE_DATETIME | Yaml::PARSE_OBJECT_FOR_MAP);
        } catch (ParseException $error) {
            // Symfony's message quotes the line, which may have an override's secret key.
            $cause = (string) preg_replace('/\s*(["(]|at line).*/s', '', $error->getMessage());
            throw new MisuseException("line {$error->getParsedLine()} is no YAML that Symfony can read: $cause");
        }
    }
}
