//go:build llamacpp

package llamacpp

import (
	_ "embed"
	"fmt"
	"slices"
	"strings"
)

// The model is a state machine in the shape of a one-layer llama. Each piece below is a
// token with a dimension of its own, and the output weights lead from one to the next.
// It always thinks first. Then it calls a tool if it is offered tools and has seen no
// result yet, and otherwise it answers.
var (
	thinkingPieces = []string{"<think>", "Only the test ", "can tell.", "</think>"}
	callPieces     = []string{"<tool_call>", "\n{\"name\": \"shell\", ", `"arguments": {"command": "sh t`, "est.sh\"}}\n", "</tool_call>"}
	answerPieces   = []string{"The test fails ", "— add subtracts."}

	thought = strings.Join(thinkingPieces[1:3], "")
	answer  = strings.Join(answerPieces, "")
)

const (
	beginText = "<s>"
	endTurn   = "<|im_end|>"

	width = 32
	// The dimensions that no piece has.
	promptDimension = width - 1 // set for every token that is not a piece
	voteDimension   = width - 2 // what a token says for or against a call
	tallyDimension  = width - 3 // the mean of the votes so far
)

// votes are summed by attention. The model calls a tool if the sum is above zero.
var votes = map[string]float32{beginText: -1, "<tools>": 2, "<tool_response>": -2}

//go:embed testdata/chat.jinja
var chatTemplate string

// The kinds of token in a vocabulary.
const (
	normalToken  int32 = 1
	unknownToken int32 = 2
	controlToken int32 = 3
	addedToken   int32 = 4
	byteToken    int32 = 6
)

type vocabulary struct {
	tokens []string
	kinds  []int32
}

func (v *vocabulary) add(kind int32, tokens ...string) {
	for _, token := range tokens {
		v.tokens = append(v.tokens, token)
		v.kinds = append(v.kinds, kind)
	}
}

func (v *vocabulary) id(token string) int { return slices.Index(v.tokens, token) }

// newVocabulary spells ordinary text with one token for each byte.
func newVocabulary() *vocabulary {
	v := &vocabulary{}
	v.add(unknownToken, "<unk>")
	v.add(controlToken, beginText, "<|im_start|>", endTurn)
	for b := range 256 {
		v.add(byteToken, fmt.Sprintf("<0x%02X>", b))
	}
	v.add(normalToken, "▁") // SentencePiece's blank
	v.add(addedToken, "<tools>", "<tool_response>")
	v.add(addedToken, slices.Concat(thinkingPieces, callPieces, answerPieces)...)
	return v
}

// modelFile returns the model as a GGUF file.
func modelFile() []byte {
	v := newVocabulary()
	return encodeGGUF(map[string]any{
		"general.architecture":                   "llama",
		"llama.block_count":                      1,
		"llama.context_length":                   contextTokens,
		"llama.embedding_length":                 width,
		"llama.feed_forward_length":              width,
		"llama.attention.head_count":             1,
		"llama.attention.layer_norm_rms_epsilon": float32(1e-5),
		"tokenizer.ggml.model":                   "llama",
		"tokenizer.ggml.tokens":                  v.tokens,
		"tokenizer.ggml.token_type":              v.kinds,
		"tokenizer.ggml.bos_token_id":            v.id(beginText),
		"tokenizer.ggml.eos_token_id":            v.id(endTurn),
		"tokenizer.chat_template":                chatTemplate,
	}, weights(v))
}

func weights(v *vocabulary) map[string]matrix {
	pieces := slices.Concat(thinkingPieces, callPieces, answerPieces)
	embedding := zeros(len(v.tokens))
	for id, token := range v.tokens {
		switch {
		case votes[token] != 0:
			// The norm takes a vector's length away, so the weight of a vote is in its angle.
			embedding[id][voteDimension] = votes[token] / 10
			embedding[id][promptDimension] = 1
		case slices.Contains(pieces, token):
			embedding[id][slices.Index(pieces, token)] = 1
		default:
			embedding[id][promptDimension] = 1
		}
	}

	output := zeros(len(v.tokens))
	output[v.id(thinkingPieces[0])][promptDimension] = 1
	for _, branch := range [][]string{callPieces, answerPieces} {
		path := slices.Concat(thinkingPieces, branch, []string{endTurn})
		for i, token := range path[1:] {
			output[v.id(token)][slices.Index(pieces, path[i])] = 1
		}
	}
	// Both branches follow the thinking equally well, so the tally decides.
	output[v.id(callPieces[0])][tallyDimension] = 1

	// With no queries or keys, attention takes the mean of the values of all tokens.
	value, mix := zeros(width), zeros(width)
	value[0][voteDimension] = 1
	mix[tallyDimension][0] = 1

	ones := matrix{slices.Repeat([]float32{1}, width)}
	unused := zeros(width)
	return map[string]matrix{
		"token_embd.weight":        embedding,
		"blk.0.attn_norm.weight":   ones,
		"blk.0.attn_q.weight":      unused,
		"blk.0.attn_k.weight":      unused,
		"blk.0.attn_v.weight":      value,
		"blk.0.attn_output.weight": mix,
		"blk.0.ffn_norm.weight":    ones,
		"blk.0.ffn_gate.weight":    unused,
		"blk.0.ffn_up.weight":      unused,
		"blk.0.ffn_down.weight":    unused,
		"output_norm.weight":       ones,
		"output.weight":            output,
	}
}

func zeros(rows int) matrix {
	m := make(matrix, rows)
	for i := range m {
		m[i] = make([]float32, width)
	}
	return m
}
