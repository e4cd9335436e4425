package model

import (
	"bytes"
	"cmp"
	"context"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/tidwall/gjson"
)

const (
	// These bound a question to a local server. Loading a model may take longer.
	askTimeout    = 5 * time.Second
	loadTimeout   = 5 * time.Minute
	maxAnswerRead = 4 << 20
	// replyShare is the part of the context that a request must leave for the reply: one in so many.
	replyShare = 20
	// oldOllamaContext is the default of the versions of Ollama that do not tell theirs.
	oldOllamaContext = 4096
)

// A LocalServer is a kind of server whose context is set by whoever runs it, often far below the model's.
type LocalServer struct {
	// read returns the context in force, or zero.
	read func(context.Context, *asker) int
	// truncates says that it drops messages that do not fit, and reports no error.
	truncates bool
	// Help says how to get a larger context.
	Help string
}

// The kinds of local server.
var (
	Ollama = &LocalServer{
		read:      readOllama,
		truncates: true,
		Help:      "Start Ollama with OLLAMA_CONTEXT_LENGTH=32768 or more, or raise the model's num_ctx",
	}
	LMStudio = &LocalServer{
		read:      readLMStudio,
		truncates: true,
		Help:      "Load the model in LM Studio with a context length of 32768 or more",
	}
	// ListingServer gives the context in its list of models, as llama.cpp, vLLM and SGLang do.
	ListingServer = &LocalServer{
		read: readListing,
		Help: "Start the server with a larger one: --ctx-size for llama.cpp, --max-model-len for vLLM",
	}
)

// ReadContext asks e's local server for the context in force, in tokens. It returns zero if the
// server does not tell. It reports no error, since the model call that follows meets the same one.
func (c *Client) ReadContext(ctx context.Context, e *Endpoint) int {
	if e.Quirks.Server == nil {
		return 0
	}
	return min(max(e.Quirks.Server.read(ctx, &asker{c, e}), 0), maxCount)
}

// readOllama loads the model, since only a loaded one has a context. The default depends on the
// server's environment and video memory, /api/show has the length that the model was trained for,
// and the routes in OpenAI's form can neither set the context nor turn truncation off.
func readOllama(ctx context.Context, a *asker) int {
	name := append(appendString(nil, `{"model":`, a.Name), '}')
	a.ask(ctx, "/api/generate", name, loadTimeout) // Without a prompt, it only loads.
	tagged := func(name string) string { return strings.ToLower(strings.TrimSuffix(name, ":latest")) }
	running := a.get(ctx, "/api/ps").Get("models")
	loaded := find(running, func(m gjson.Result) bool {
		return tagged(cmp.Or(m.Get("name").Str, m.Get("model").Str)) == tagged(a.Name)
	})
	if n := loaded.Get("context_length").Int(); n > 0 {
		return int(n)
	}

	shown := a.ask(ctx, "/api/show", name, askTimeout)
	trained := int(shown.Get(`model_info.*\.context_length`).Int())
	if trained == 0 && !loaded.Exists() {
		return 0 // The server is down, or does not have the model.
	}
	if shown.Get("remote_model").Exists() {
		return trained // It runs in Ollama's cloud.
	}
	// A copy of a model is listed under the name that loaded it first, and the latest used comes first.
	set := cmp.Or(int(running.Get("0.context_length").Int()), a.Context, oldOllamaContext)
	for line := range strings.Lines(shown.Get("parameters").Str) {
		if value, ok := strings.CutPrefix(line, "num_ctx"); ok {
			set, _ = strconv.Atoi(strings.TrimSpace(value))
		}
	}
	return min(set, cmp.Or(trained, set))
}

// readLMStudio knows the context only once a first call has loaded the model.
func readLMStudio(ctx context.Context, a *asker) int {
	if n := a.own(a.get(ctx, "/api/v0/models").Get("data"), "id").Get("loaded_context_length").Int(); n > 0 {
		return int(n)
	}
	listed := a.own(a.get(ctx, "/api/v1/models").Get("models"), "key")
	return int(listed.Get("loaded_instances.0.config.context_length").Int())
}

// readListing reads what vLLM, SGLang and llama.cpp add to their list of models.
func readListing(ctx context.Context, a *asker) int {
	models := a.get(ctx, "/v1/models").Get("data")
	listed := a.own(models, "id")
	if !listed.Exists() && models.Get("#").Int() == 1 {
		listed = models.Get("0") // llama.cpp answers to any name.
	}
	if n := cmp.Or(listed.Get("max_model_len").Int(), listed.Get("meta.n_ctx").Int()); n > 0 {
		return int(n)
	}
	return int(a.get(ctx, "/props?model="+url.QueryEscape(a.Name)).Get("default_generation_settings.n_ctx").Int())
}

// An asker puts questions to an endpoint's server, outside its protocol.
type asker struct {
	client *Client
	*Endpoint
}

func (a *asker) get(ctx context.Context, path string) gjson.Result {
	return a.ask(ctx, path, nil, askTimeout)
}

// ask posts body to a path beside /v1, or gets the path if body is nil. It returns
// the answer, or nothing if there is none in JSON.
func (a *asker) ask(ctx context.Context, path string, body []byte, timeout time.Duration) gjson.Result {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	method := http.MethodGet
	if body != nil {
		method = http.MethodPost
	}
	root, _, _ := strings.Cut(a.BaseURL, "?")
	req, err := http.NewRequestWithContext(ctx, method, strings.TrimSuffix(root, "/v1")+path, bytes.NewReader(body))
	if err != nil {
		return gjson.Result{}
	}
	req.Header = bearer(a.Endpoint)
	req.Header.Set("Accept", "application/json")
	setHeaders(req, a.Endpoint)
	resp, err := a.client.http.Do(req)
	if err != nil {
		return gjson.Result{}
	}
	defer resp.Body.Close()
	answer, err := io.ReadAll(io.LimitReader(resp.Body, maxAnswerRead))
	if err != nil || resp.StatusCode != http.StatusOK || !validJSON(string(answer)) {
		return gjson.Result{}
	}
	return gjson.ParseBytes(answer)
}

// own returns the entry of a list whose key holds the model's name.
func (a *asker) own(list gjson.Result, key string) gjson.Result {
	return find(list, func(m gjson.Result) bool { return strings.EqualFold(m.Get(key).Str, a.Name) })
}

func find(list gjson.Result, matches func(gjson.Result) bool) gjson.Result {
	for _, entry := range list.ForEach {
		if matches(entry) {
			return entry
		}
	}
	return gjson.Result{}
}

// checkFit refuses a request that a local server would truncate, or that can never fit its context.
func (c *Conversation) checkFit(e *Endpoint, p *Prompt) error {
	server := e.Quirks.Server
	if server == nil || e.Context == 0 {
		return nil
	}
	fixed := p.tokens()
	room := e.Context - e.Context/replyShare
	if fixed >= room {
		return permanent(FailureInvalidRequest,
			"%s has a context of %d tokens, too few to work in: the system prompt and the tools take about %d. "+
				"%s. If the config sets its limit.context, raise that too", e.Ref, e.Context, fixed, server.Help)
	}
	needed := fixed + c.Tokens()*8/7 // Code takes more tokens than the estimate says.
	if server.truncates && needed > room {
		return permanent(FailureContextOverflow,
			"The request takes about %d tokens, and %s has a context of %d for it and the reply. %s",
			needed, e.Ref, e.Context, server.Help)
	}
	return nil
}
