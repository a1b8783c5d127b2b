version: v2
clean: true
inputs:
  - directory: ../../proto
    paths:
      - ../../proto/threadle
plugins:
  - local: protoc-gen-ts_proto
    out: src/generated
    strategy: all
    opt:
      - env=node
      - esModuleInterop=true
      - importSuffix=.js
      - oneof=unions-value
      - outputServices=generic-definitions
      - outputJsonMethods=false
      - stringEnums=true
      - enumsAsLiterals=true
      - removeEnumPrefix=true
