package model

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"maps"
	"slices"
	"strings"
)

const (
	cacheKeyField = "prompt_cache_key"
	// maxSessionKey is the longest cache key that OpenAI takes.
	maxSessionKey = 64
)

// samplingFields are the settings that a model with fixed sampling refuses. Temperature
// is last, so that it is the one to stay where a model takes only one of them.
var samplingFields = []string{"frequency_penalty", "presence_penalty", "top_k", "top_p", "temperature"}

// withFields returns e with the session's cache key, and without the fields that its
// model refuses, whoever has set them.
func (c *Conversation) withFields(e *Endpoint) *Endpoint {
	takesKey := e.Protocol == Responses || (e.Protocol == Chat && e.Quirks.CacheKey)
	addsKey := takesKey && c.SessionID != "" && e.Body[cacheKeyField] == nil
	if !addsKey && len(e.Body) == 0 {
		return e
	}
	own := *e
	own.Body = make(map[string]json.RawMessage, len(e.Body)+1)
	maps.Copy(own.Body, e.Body)
	if addsKey {
		own.Body[cacheKeyField] = appendString(nil, "", c.sessionKey())
	}
	maps.DeleteFunc(own.Body, func(field string, _ json.RawMessage) bool {
		return slices.Contains(c.refused, field) || (e.Quirks.FixedSampling && slices.Contains(samplingFields, field))
	})
	return &own
}

// sessionKey returns the session's id in a form that fits any header and cache key.
// A conversation outside any session makes one up, since some providers demand it.
func (c *Conversation) sessionKey() string {
	if c.SessionID == "" {
		c.SessionID = rand.Text()
	}
	if len(c.SessionID) <= maxSessionKey && strings.Map(nameRune, c.SessionID) == c.SessionID {
		return c.SessionID
	}
	sum := sha256.Sum256([]byte(c.SessionID))
	return hex.EncodeToString(sum[:])
}
