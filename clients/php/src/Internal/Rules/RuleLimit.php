<?php

declare(strict_types=1);

namespace Ratewell\Internal\Rules;

use Ratewell\Internal\Redis\LimitReader;
use Ratewell\Internal\Redis\Rate;
use Ratewell\Internal\Redis\StoredLimit;

/**
 * One limit of a rule, a plan or an override.
 *
 * @internal
 * @psalm-import-type LimitFields from Spec
 * @psalm-import-type Calendar from Spec
 */
final class RuleLimit
{
    /** The limit for a call that changes nothing about it. */
    private ?StoredLimit $usual = null;

    /**
     * @param LimitFields $spec With what it has inherited.
     * @param string $label What headers and results call it.
     * @param bool $isLifted An override has lifted it, so it denies nothing.
     * @param bool $movesWindow Its calendar is the customer's own, and so moves the end of a window that is open.
     */
    public function __construct(
        public array $spec,
        public string $label,
        public bool $isLifted = false,
        public bool $movesWindow = false,
    ) {
    }

    public function __clone()
    {
        $this->usual = null;
    }

    /**
     * This limit on an override's calendar. A zone alone moves no window, or it would move it back to the file's anchor
     * at each call that gave none.
     *
     * @param Calendar $own
     */
    public function onCalendar(array $own): self
    {
        $moves = $this->movesWindow || (isset($own['anchor']) && Spec::isQuota($this->spec));
        return new self(Spec::onCalendar($this->spec, $own), $this->label, $this->isLifted, $moves);
    }

    /**
     * The limit for one call: on the caller's calendar, and with no lock-out for an exempt address.
     *
     * @param Calendar $own
     */
    public function stored(string $rule, array $own = [], bool $isExempt = false): StoredLimit
    {
        $isUsual = $own === [] && !$isExempt;
        if ($isUsual && $this->usual !== null) {
            return $this->usual;
        }
        $spec = ['name' => $rule] + Spec::onCalendar($this->spec, $own);
        if ($this->isLifted && isset($spec['rate'])) {
            $spec['rate'] = Rate::MAX_COUNT . '/' . Rate::parse($spec['rate'])->periodText();
        }
        if ($isExempt || $this->isLifted) {
            unset($spec['lockout']);
        }
        $limit = LimitReader::read($spec, namespace: 'rule', keepsWindow: !$this->movesWindow && $own === []);
        return $isUsual ? $this->usual = $limit : $limit;
    }
}
