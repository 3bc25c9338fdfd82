// Empty: the debugger checks that libcudadebugger.so.1 exists, but the fake libcuda does its work.
