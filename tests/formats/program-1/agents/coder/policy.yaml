program: {hosts: ["127.0.0.1:1"]}
