package oidc

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"

	"golang.org/x/oauth2"
)

// MaxSubjectBytes is OpenID Connect's own limit.
const MaxSubjectBytes = 255

// Person is whom an issuer vouches for.
type Person struct {
	// Issuer and Subject identify the person, and nothing else does.
	Issuer, Subject string
	// Name is what the person may be called. People can often choose it, and it may be empty.
	Name   string
	Groups []string
}

// person checks the ID token among tokens, and reads it. nonce is "" in the device flow, which has none.
func (c *Client) person(ctx context.Context, is *issuer, tokens *oauth2.Token, nonce string) (Person, error) {
	raw, _ := tokens.Extra("id_token").(string)
	if raw == "" {
		return Person{}, c.failure("its answer is not valid", errors.New("there is no ID token"))
	}
	token, err := is.verifier.Verify(ctx, raw)
	var known claims
	switch {
	case err != nil:
	case nonce != "" && token.Nonce != nonce:
		err = errors.New("it belongs to another sign-in")
	case token.Subject == "" || len(token.Subject) > MaxSubjectBytes:
		err = errors.New("its subject is empty or too long")
	default:
		err = token.Claims(&known)
	}
	if err != nil {
		return Person{}, c.failure("its ID token is not valid", err)
	}

	// Many issuers leave the profile out of the ID token.
	lacksClaims := c.name(known) == "" || c.usesGroups() && known.find(c.settings.GroupsClaim) == nil
	if lacksClaims && is.provider.UserInfoEndpoint() != "" {
		more, err := userInfo(ctx, is, tokens, token.Subject)
		if err != nil {
			return Person{}, c.failure("it gave no user info", err)
		}
		maps.Copy(more, known)
		known = more
	}
	return Person{Issuer: c.settings.Issuer, Subject: token.Subject, Name: c.name(known), Groups: known.list(c.settings.GroupsClaim)}, nil
}

func userInfo(ctx context.Context, is *issuer, tokens *oauth2.Token, subject string) (claims, error) {
	info, err := is.provider.UserInfo(ctx, oauth2.StaticTokenSource(tokens))
	if err != nil {
		return nil, err
	}
	if info.Subject != subject {
		return nil, errors.New("it is about another subject")
	}
	var more claims
	err = info.Claims(&more)
	return more, err
}

func (c *Client) name(known claims) string {
	candidates := []string{"preferred_username", "email", "name"}
	if c.settings.NameClaim != "" {
		candidates = []string{c.settings.NameClaim}
	}
	for _, claim := range candidates {
		if name, _ := known.find(claim).(string); name != "" {
			return name
		}
	}
	return ""
}

// claims are what an issuer says of a person.
type claims map[string]any

// find returns the claim of this name, or else the one at this path, such as realm_access.roles.
func (c claims) find(name string) any {
	if value, found := c[name]; found {
		return value
	}
	first, rest, _ := strings.Cut(name, ".")
	if inner, isObject := c[first].(map[string]any); isObject {
		return claims(inner).find(rest)
	}
	return nil
}

// list returns the names in a claim. Issuers send a list, a single name, or an object with a key for each.
func (c claims) list(name string) (names []string) {
	switch value := c.find(name).(type) {
	case string:
		return []string{value}
	case map[string]any:
		return slices.Sorted(maps.Keys(value))
	case []any:
		for _, item := range value {
			if text, ok := item.(string); ok {
				names = append(names, text)
			}
		}
	}
	return names
}
