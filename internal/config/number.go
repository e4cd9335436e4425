package config

import (
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"
)

const (
	maxCount    = 1_000_000_000
	maxDuration = 3650 * day
	maxPrice    = 1_000_000

	day = 24 * time.Hour
)

var (
	// quantity matches a leading number and its unit, if any.
	quantity = regexp.MustCompile(`^(\d+(?:\.\d+)?(?:[eE][+-]?\d+)?) *([a-zA-Z]*) *`)

	noUnits   = map[string]float64{"": 1}
	sizeUnits = map[string]float64{
		"": 1, "b": 1,
		"kb": 1e3, "mb": 1e6, "gb": 1e9, "tb": 1e12,
		"kib": 1 << 10, "mib": 1 << 20, "gib": 1 << 30, "tib": 1 << 40,
	}
	timeUnits = map[string]float64{"": 1, "ms": 1, "s": 1e3, "m": 60e3, "h": 3600e3, "d": 86400e3}
)

// parseQuantity adds up the terms of a text such as "32MiB" or "1h30m". For anything
// else it returns NaN, which is in no range.
func parseQuantity(text string, units map[string]float64) float64 {
	sum := 0.0
	rest := text
	for {
		m := quantity.FindStringSubmatch(rest)
		if m == nil {
			return math.NaN()
		}
		number, err := strconv.ParseFloat(m[1], 64)
		unit, known := units[strings.ToLower(m[2])]
		// A number without a unit must be the whole text: "1h30" is ambiguous.
		ambiguous := m[2] == "" && m[0] != text
		if err != nil || !known || ambiguous {
			return math.NaN()
		}
		sum += number * unit
		rest = rest[len(m[0]):]
		if rest == "" {
			return sum
		}
	}
}

// ParseSize reads a number of bytes as the config does, such as "20GiB".
func ParseSize(text string) (int64, error) {
	v := parseQuantity(text, sizeUnits)
	if !within[int64](v, 0, maxDiskBytes) {
		return 0, fmt.Errorf("give a size up to %s, in bytes or like 20GiB", formatSize(maxDiskBytes))
	}
	return int64(math.Ceil(v)), nil
}

// ParseDuration reads a duration as the config does, such as "30d", but demands a unit.
func ParseDuration(text string) (time.Duration, error) {
	ms := parseQuantity(text, timeUnits)
	if !within(ms, 1, maxDuration.Milliseconds()) || !math.IsNaN(parseQuantity(text, noUnits)) {
		return 0, fmt.Errorf("give a duration up to %dd, like 90m, 12h or 30d", maxDuration/day)
	}
	return time.Duration(math.Round(ms * float64(time.Millisecond))), nil
}

func within[T int | int64](v float64, lo, hi T) bool { return v >= float64(lo) && v <= float64(hi) }

func (r *reader) count(n *node, dst *int, lo int) { r.countTo(n, dst, lo, maxCount) }

func (r *reader) countTo(n *node, dst *int, lo, hi int) {
	if n == nil {
		return
	}
	v := parseQuantity(r.scalar(n), noUnits)
	if !within(v, lo, hi) || v != math.Trunc(v) {
		r.fail(n, "must be a whole number from %d to %d", lo, hi)
		return
	}
	*dst = int(v)
}

func (r *reader) size(n *node, dst *int, lo, hi int64) {
	if n == nil {
		return
	}
	v := parseQuantity(r.scalar(n), sizeUnits)
	hi = min(hi, math.MaxInt)
	if !within(v, lo, hi) {
		r.fail(n, `must be a size from %s to %s, in bytes or like "32MiB"`, formatSize(lo), formatSize(hi))
		return
	}
	*dst = int(math.Round(v))
}

func (r *reader) duration(n *node, dst *time.Duration, lo time.Duration) {
	if n == nil {
		return
	}
	ms := parseQuantity(r.scalar(n), timeUnits)
	if !within(ms, lo.Milliseconds(), maxDuration.Milliseconds()) {
		r.fail(n, `must be a duration from %v to %dd, in milliseconds or like "2s", "24h" or "7d"`, lo, maxDuration/day)
		return
	}
	*dst = time.Duration(math.Round(ms * float64(time.Millisecond)))
}

// timeout reads a duration that false or 0 turns off.
func (r *reader) timeout(n *node, dst *time.Duration) {
	if n != nil && r.scalar(n) == "false" {
		*dst = 0
		return
	}
	r.duration(n, dst, 0)
}

func (r *reader) price(n *node, dst *float64) {
	if n == nil {
		return
	}
	*dst = parseQuantity(r.scalar(n), noUnits)
	if !within(*dst, 0, maxPrice) {
		r.fail(n, "must be a number from 0 to %d, in dollars for a million tokens", maxPrice)
	}
}

func formatSize(n int64) string {
	unit := "B"
	for _, larger := range []string{"KiB", "MiB", "GiB", "TiB"} {
		if n == 0 || n%1024 != 0 {
			break
		}
		n /= 1024
		unit = larger
	}
	return fmt.Sprintf("%d %s", n, unit)
}
