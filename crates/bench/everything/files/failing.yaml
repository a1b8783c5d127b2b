name: failing
tasks:
  a: { prompt: Begin. }
  b: { prompt: "{% assign nothing = tasks.a %}" }
