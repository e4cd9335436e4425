// Package size writes a number of bytes for people.
package size

import "fmt"

// Text returns bytes in the largest unit that keeps a whole part, such as "1.5 GiB".
func Text(bytes int64) string {
	text := fmt.Sprintf("%d B", bytes)
	n := float64(bytes)
	for _, unit := range []string{"KiB", "MiB", "GiB", "TiB"} {
		if n < 1024 {
			break
		}
		n /= 1024
		text = fmt.Sprintf("%.1f %s", n, unit)
	}
	return text
}
