package providers

// These are the services that the table of quirks names.
var (
	ollama   = service{ids: words{"ollama"}, hosts: words{"11434/"}}
	lmStudio = service{ids: words{"lmstudio", "lm-studio", "lm_studio"}, hosts: words{"1234/"}}
	llamaCpp = service{ids: words{"llamacpp", "llama.cpp", "llama-cpp", "llama_cpp", "llama-server"}, hosts: words{"8080/"}}
	vLLM     = service{ids: words{"vllm", "sglang"}, hosts: words{"8000/"}}

	alibaba     = service{ids: words{"alibaba", "dashscope"}, hosts: words{"dashscope", "maas.aliyuncs.com"}}
	cerebras    = service{packages: []string{"cerebras"}, ids: words{"cerebras"}, hosts: words{"cerebras"}}
	cloudflare  = service{ids: words{"cloudflare"}, hosts: words{"cloudflare.com"}}
	deepInfra   = service{packages: []string{"deepinfra"}, ids: words{"deepinfra"}, hosts: words{"deepinfra"}}
	deepSeek    = service{packages: []string{"deepseek"}, ids: words{"deepseek"}, hosts: words{"deepseek.com"}}
	fireworks   = service{ids: words{"fireworks"}, hosts: words{"fireworks.ai"}}
	groq        = service{packages: []string{"groq"}, ids: words{"groq"}, hosts: words{"groq"}}
	mistralAI   = service{packages: []string{PackageMistral, PackageVertexMistral}, ids: words{"mistral"}, hosts: words{"mistral.ai"}}
	moonshot    = service{packages: []string{"moonshot"}, ids: words{"moonshot", "kimi"}, hosts: words{"moonshot", "api.kimi."}}
	openAI      = service{hosts: words{"api.openai.com"}}
	openCode    = service{ids: words{"opencode"}, hosts: words{"opencode.ai"}}
	openRouter  = service{packages: []string{PackageOpenRouter}, ids: words{"openrouter"}, hosts: words{"openrouter"}}
	venice      = service{ids: words{"venice"}, hosts: words{"venice.ai"}}
	xAI         = service{packages: []string{"xai"}, ids: words{"xai"}, hosts: words{"api.x.ai"}}
	googleAI    = service{hosts: words{"generativelanguage.googleapis.com"}}
	azureOpenAI = service{packages: []string{PackageAzure, PackageAzureChat, PackageAzureResponses}}
	mantle      = service{packages: []string{PackageMantle + "/messages"}}
	vercel      = service{
		packages: []string{PackageVercel, PackageVercel + "/chat", PackageVercel + "/messages", PackageVercel + "/responses"},
		ids:      words{"vercel"},
		hosts:    words{"ai-gateway.vercel.sh"},
	}
	gemini     = service{packages: []string{PackageGoogle, PackageVertex}}
	vertexChat = service{packages: []string{PackageVertexChat}}
	vertexRaw  = service{packages: []string{PackageVertexMessages, PackageVertexMistral}}
	converse   = service{packages: []string{PackageBedrock}}
)
