<domain type="kvm">
  <name>golden</name>
  <uuid>0f1e2d3c-4b5a-4978-8695-a4b3c2d1e0f9</uuid>
  <metadata>
    <app:note xmlns:app="urn:example:app" kept="yes">R&amp;D</app:note>
    <nsev:guest xmlns:nsev="urn:nsev:guest:1" l1="untrusted" variant="sev-snp" attestation="hardware">
      <nsev:rendered stack="upstream" mechanism="virtualization" variant="sev-snp">
        <nsev:change what="loader" value="/usr/share/nsev/OVMF.amdsev.fd"/>
        <nsev:change what="memballoon" value="none" was="virtio"/>
        <nsev:change what="cpu-model" value="qemu64"/>
        <nsev:change what="rdrand" value="require"/>
        <nsev:change what="qemu-arguments" value="-object sev-snp-guest,id=nsev0,policy=0x30000,cbitpos=51,reduced-phys-bits=1,kernel-hashes=on -machine confidential-guest-support=nsev0"/>
      </nsev:rendered>
    </nsev:guest>
  </metadata>
  <!-- Comments are kept too. -->
  <memory unit="GiB">2</memory>
  <vcpu>2</vcpu>
  <os>
    <type arch="x86_64" machine="q35">hvm</type>
    <loader readonly="yes" type="rom">/usr/share/nsev/OVMF.amdsev.fd</loader>
    <kernel>/boot/vmlinuz</kernel>
  </os>
  <cpu check="none">
    <model>qemu64</model>
    <feature policy="require" name="rdrand"/>
  </cpu>
  <devices>
    <emulator>/usr/bin/qemu-system-x86_64</emulator>
    <memballoon model="none"/>
  </devices>
  <qemu:commandline xmlns:qemu="http://libvirt.org/schemas/domain/qemu/1.0">
    <qemu:arg value="-object"/>
    <qemu:arg value="sev-snp-guest,id=nsev0,policy=0x30000,cbitpos=51,reduced-phys-bits=1,kernel-hashes=on"/>
    <qemu:arg value="-machine"/>
    <qemu:arg value="confidential-guest-support=nsev0"/>
  </qemu:commandline>
</domain>
