module example.com/threadle

go 1.21
