# Names for --model. A settings file can add more under the same key.
# `price` is in US dollars per million tokens, for --dry-run and eval.max_cost. GPT-5.2's is the
# standard tier's of March 2026, which flex does not exceed. Check it against today's price list.

models:
  qwen3-vl-4b-instruct: {id: vllm/Qwen/Qwen3-VL-4B-Instruct, paper_name: Qwen3-VL-4B-Instruct}
  qwen3-vl-4b-thinking: {id: vllm/Qwen/Qwen3-VL-4B-Thinking, paper_name: Qwen3-VL-4B-Thinking}
  qwen3-vl-8b-instruct: {id: vllm/Qwen/Qwen3-VL-8B-Instruct, paper_name: Qwen3-VL-8B-Instruct}
  qwen3-vl-8b-thinking: {id: vllm/Qwen/Qwen3-VL-8B-Thinking, paper_name: Qwen3-VL-8B-Thinking}
  qwen3-vl-30b-instruct: {id: vllm/Qwen/Qwen3-VL-30B-A3B-Instruct, paper_name: Qwen3-VL-30B-A3B-Instruct}
  qwen3-vl-30b-thinking: {id: vllm/Qwen/Qwen3-VL-30B-A3B-Thinking, paper_name: Qwen3-VL-30B-A3B-Thinking}
  # Hidden reasoning counts against the output limit, so these two get more than eval.max_tokens.
  gpt-5.2-low:
    id: openai/gpt-5.2
    paper_name: GPT-5.2, low effort
    reasoning_effort: low
    service_tier: flex
    price: {input: 1.75, output: 14}
    max_tokens: 8192
  gpt-5.2-high:
    id: openai/gpt-5.2
    paper_name: GPT-5.2, high effort
    reasoning_effort: high
    service_tier: flex
    price: {input: 1.75, output: 14}
    max_tokens: 16384
  smolvlm: {id: transformers/HuggingFaceTB/SmolVLM-256M-Instruct}
