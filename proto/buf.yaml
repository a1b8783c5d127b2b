version: v2
lint:
  use:
    - STANDARD
    - COMMENT_SERVICE
    - COMMENT_RPC
  except:
    # Ledger, AgentGateway and MessageBus are named for what they are.
    - SERVICE_SUFFIX
breaking:
  use:
    - FILE
