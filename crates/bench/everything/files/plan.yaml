name: fan-out
tasks:
  item: { for_each: input, prompt: "Write about {{ item }}." }
