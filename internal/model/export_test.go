package model

// QuirksOf is providers.QuirksOf. That package imports this one, so only an external test can import it.
var QuirksOf func(pkg, provider, baseURL, name string) Quirks
