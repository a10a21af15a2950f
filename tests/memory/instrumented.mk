# Builds an instrumented copy of the project in $(OUT), with $(FLAGS), for the interpreter $(PY).
# $(OUT)/tree is the copy, and $(OUT)/bin/python has the packages of $(PY).

config = $(shell $(PY) -c 'import sys, sysconfig; from os.path import dirname; \
	print("$(1)".format(sys=sys, home=dirname(sys._base_executable), **sysconfig.get_config_vars()))')
COMPILE := $(CC) -std=c11 -g1 -fPIC -fvisibility=hidden -fno-omit-frame-pointer $(FLAGS) -Icsrc \
	$(call config,-I{INCLUDEPY}) $(shell pkg-config --cflags libuv)
OBJECTS := $(patsubst %.c,$(OUT)/%.o,$(shell find csrc -name '*.c'))

.PHONY: tree
tree: $(OUT)/_core.so $(OUT)/bin/python
	mkdir -p $(OUT)/tree
	find $(OUT)/tree -type f ! -name '*.pyc' -delete
	tar -c --exclude='./.*' --exclude=./build --exclude=./dist --exclude='*.so' \
		--exclude=__pycache__ . | tar -x -C $(OUT)/tree
	cp $< $(OUT)/tree/pyloop/

$(OUT)/_core.so: $(OBJECTS)
	$(CC) -shared -Wl,--exclude-libs,ALL $(FLAGS) $^ $(shell pkg-config --libs libuv) -o $@

# Reading Python.h once, and not for each file, halves the time.
$(OUT)/compat.h.gch: csrc/base/compat.h $(MAKEFILE_LIST) mk/memory.mk
	mkdir -p $(@D)
	$(COMPILE) $< -o $@

$(OUT)/%.o: %.c $(OUT)/compat.h.gch $(shell find csrc -name '*.h')
	mkdir -p $(@D)
	$(COMPILE) -include $(OUT)/compat.h -c $< -o $@

$(OUT)/bin/python: tests/memory/python.c $(OUT)/compat.h.gch
	mkdir -p $(@D)
	$(COMPILE) $< -rdynamic -o $@ \
		$(call config,-L{LIBDIR} -L{LIBPL} -Xlinker -rpath={LIBDIR} -lpython{LDVERSION} {LIBS} {SYSLIBS})
	echo '$(call config,home = {home})' > $(OUT)/pyvenv.cfg
	echo 'include-system-site-packages = false' >> $(OUT)/pyvenv.cfg
	ln -sfn $(call config,{sys.prefix}/lib) $(OUT)/lib
