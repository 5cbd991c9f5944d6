version: v2
clean: true
plugins:
  - local: protoc-gen-py
    out: ../src/reeve/agents/plugin/generated
  - local: protoc-gen-connectrpc
    out: ../src/reeve/agents/plugin/generated
    opt: io=async
