package model

import (
	"regexp"
	"strconv"
	"strings"
	"sync"
)

// anyOf returns a pattern that matches any of the given ones. It is compiled on first use.
func anyOf(patterns ...string) func() *regexp.Regexp {
	return sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(strings.Join(patterns, "|")) })
}

// firstNumber returns the number that pattern captures in text, or zero.
func firstNumber(pattern *regexp.Regexp, text string) int {
	groups := pattern.FindStringSubmatch(text)
	if groups == nil {
		return 0
	}
	n, _ := strconv.Atoi(strings.Join(groups[1:], "")) // Only one alternative has matched. An absurd number becomes the largest int.
	return n
}
