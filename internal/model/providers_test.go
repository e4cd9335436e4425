package model_test

import (
	"github.com/troupe/troupe/internal/model"
	"github.com/troupe/troupe/internal/model/providers"
)

func init() { model.QuirksOf = providers.QuirksOf }
