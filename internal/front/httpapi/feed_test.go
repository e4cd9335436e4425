package httpapi

import (
	"testing"

	"github.com/troupe/troupe/actors/session"
)

func TestAGapDropsEverySubscriber(t *testing.T) {
	watches, dropped := 0, 0
	f := newFeed(func(string, func([]session.Event)) func() { watches++; return func() { watches-- } }, nil, 1<<20)
	for range 2 {
		defer f.subscribe(nil, func() { dropped++ }).leave()
	}
	f.dropAll()
	equal(t, "dropped subscribers and watches", []int{dropped, watches}, []int{2, 0})
}
