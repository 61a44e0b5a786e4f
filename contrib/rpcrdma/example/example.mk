# Copy this folder, and run "make -f example.mk" in the copy.
CPPFLAGS += $(shell pkg-config --cflags verbena-rpc)
LDLIBS += $(shell pkg-config --libs verbena-rpc)
LDFLAGS += -Wl,-rpath,$(shell pkg-config --variable=libdir verbena-rpc)

all: client server
client: client.o echo_clnt.o echo_xdr.o
server: server.o echo_svc.o echo_xdr.o
client.o server.o echo_clnt.o echo_svc.o echo_xdr.o: echo.h

echo.h: echo.x
	rpcgen -h $< >$@
echo_xdr.c: echo.x
	rpcgen -c $< >$@
echo_clnt.c: echo.x
	rpcgen -l $< >$@
echo_svc.c: echo.x
	rpcgen -m $< >$@

.PHONY: all
.DELETE_ON_ERROR:
